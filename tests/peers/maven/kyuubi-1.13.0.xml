<?xml version="1.0" encoding="UTF-8"?>
<!-- Kyuubi's JDBC driver, which reads results as Arrow. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>skep.tests</groupId>
  <artifactId>kyuubi-client</artifactId>
  <version>1.13.0</version>
  <packaging>pom</packaging>
  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <artifactItems>
            <artifactItem><groupId>org.apache.kyuubi</groupId><artifactId>kyuubi-hive-jdbc-shaded</artifactId><version>1.13.0</version></artifactItem>
            <artifactItem><groupId>org.slf4j</groupId><artifactId>slf4j-api</artifactId><version>1.7.36</version></artifactItem>
            <artifactItem><groupId>org.slf4j</groupId><artifactId>slf4j-nop</artifactId><version>1.7.36</version></artifactItem>
          </artifactItems>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
