from airflow_readiness_provider.cli import main

main()
