# Airflow with the examples and their data, to try on one machine. The passwords are public: do not deploy this.
#   docker compose up --build -d                  then http://127.0.0.1:8080, as admin with readiness-secret
#   docker compose --profile trino up --build -d  adds Trino, for the Iceberg example
name: readiness

x-airflow: &airflow
  build: {context: ., dockerfile: docker/airflow.Dockerfile}
  volumes: ["airflow:/opt/airflow"]
  environment:
    AIRFLOW_HOME: /opt/airflow
    AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
    AIRFLOW__API_AUTH__JWT_SECRET: a-public-secret-that-is-long-enough-for-hs512-and-only-for-trying-this-out
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://readiness:readiness-secret@postgres:5432/airflow
    AIRFLOW_CONN_SHOP: postgres://readiness:readiness-secret@postgres:5432/shop
    AIRFLOW_CONN_LAKE: >-
      {"conn_type": "aws", "login": "readiness", "password": "readiness-secret",
      "extra": {"endpoint_url": "http://minio:9000", "region_name": "us-east-1"}}
    AIRFLOW_CONN_LAKEHOUSE: trino://readiness@trino:8080/mart?catalog=lake
    AWS_EC2_METADATA_DISABLED: "true"
    EXAMPLES_POKE_SECONDS: "5"
    FLIGHTS_WAIT_SECONDS: "4"

x-component: &component
  <<: *airflow
  restart: unless-stopped
  depends_on:
    setup: {condition: service_completed_successfully}

x-patience: &patience {interval: 20s, timeout: 30s, retries: 5, start_period: 120s}

services:
  postgres:
    image: postgres:15
    environment: {POSTGRES_USER: readiness, POSTGRES_PASSWORD: readiness-secret, POSTGRES_DB: airflow}
    ports: ["127.0.0.1:55432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, readiness]

  minio:
    build: {context: docker, dockerfile: minio.Dockerfile}
    command: [minio, server, /data, --address, ":9000"]
    environment:
      MINIO_ROOT_USER: readiness
      MINIO_ROOT_PASSWORD: readiness-secret
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["minio:/data"]
    healthcheck:
      <<: *patience
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/cluster"]

  setup:
    <<: *airflow
    command: [python, -m, demo.stack]
    depends_on:
      postgres: {condition: service_healthy}
      minio: {condition: service_healthy}

  api-server:
    <<: *component
    command: [airflow, api-server]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://api-server:8080/api/v2/monitor/health')"]

  # All components share one volume, so none needs a server for its logs.
  scheduler:
    <<: *component
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *patience
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *component
    command: [airflow, dag-processor]
    healthcheck:
      <<: *patience
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  triggerer:
    <<: *component
    command: [airflow, triggerer, --skip-serve-logs]
    healthcheck:
      <<: *patience
      test: [CMD, airflow, jobs, check, --job-type, TriggererJob, --local]

  trino:
    image: trinodb/trino:434
    profiles: [trino]
    environment:
      CATALOG_URL: jdbc:postgresql://postgres:5432/lake_catalog
      LAKE_ENDPOINT: http://minio:9000
      LAKE_FOLDER: s3://lake/iceberg
      LAKE_USER: readiness
      LAKE_PASSWORD: readiness-secret
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["./docker/lake.properties:/etc/trino/catalog/lake.properties:ro"]
    depends_on:
      setup: {condition: service_completed_successfully}
    healthcheck:
      <<: *patience
      test: [CMD, trino, --execute, show schemas from lake]

  trino-setup:
    <<: *airflow
    profiles: [trino]
    command: [python, -m, demo.seed, page_views]
    depends_on:
      trino: {condition: service_healthy}

volumes:
  airflow:
  minio:
  postgres:
