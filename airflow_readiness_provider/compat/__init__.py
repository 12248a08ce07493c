"""The only package that knows Airflow's version, where each version keeps its names, and its private interfaces.

The common-compat provider serves where it can. Airflow 3.0 pins a release of it that has no `sdk` module.
"""
