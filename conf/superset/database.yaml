# The fields of a Superset database connection, of the kind Apache Hive. Superset needs the package pyhive.
# They suit the gateways of docs/production.md, which have `superset` in [proxies].

database_name: Skep

# PyHive has TLS only over HTTP, and checks the certificate only when it is told to. It trusts the system's
# authorities, or those in SSL_CERT_FILE. It ignores a database in the path, so name tables as database.table.
# To browse an attached Hive Metastore in place of Skep's own catalog, add &database=hive.default.
sqlalchemy_uri: hive+https://superset:PASSWORD@gw1.example.com:10000/?auth=BASIC&ssl_cert=required&check_hostname=true

# Superset logs in as itself, and each statement has the rights of the user who runs it.
impersonate_user: true
