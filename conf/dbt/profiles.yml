# For ~/.dbt/profiles.yml, with `profile: skep` in dbt_project.yml. Keep the target of the adapter that you use.
# It suits the gateways of docs/production.md. With a password, neither adapter checks the server's certificate.

skep:
  target: spark
  outputs:
    spark:
      type: spark
      method: thrift
      host: "{{ env_var('SKEP_HOST') }}"
      port: "{{ env_var('SKEP_PORT', '10000') | as_number }}"
      use_ssl: true
      # To both adapters, LDAP means any password.
      auth: LDAP
      user: dbt
      password: "{{ env_var('DBT_ENV_SECRET_SKEP_PASSWORD') }}"
      schema: "{{ env_var('SKEP_SCHEMA', 'marts') }}"
      threads: 4
    hive:
      type: hive
      host: "{{ env_var('SKEP_HOST') }}"
      port: "{{ env_var('SKEP_PORT', '10000') | as_number }}"
      use_ssl: true
      use_http_transport: false
      auth_type: ldap
      username: dbt
      password: "{{ env_var('DBT_ENV_SECRET_SKEP_PASSWORD') }}"
      schema: "{{ env_var('SKEP_SCHEMA', 'marts') }}"
      threads: 4
