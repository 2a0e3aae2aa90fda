<?xml version="1.0"?>
<!-- Hue learns from this file how to connect. Skep does not read it. -->
<configuration>
  <!-- To Hue, LDAP means any password. -->
  <property>
    <name>hive.server2.authentication</name>
    <value>LDAP</value>
  </property>
  <property>
    <name>hive.server2.use.SSL</name>
    <value>true</value>
  </property>
</configuration>
