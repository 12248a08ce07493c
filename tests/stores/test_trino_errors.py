"""What Trino's errors mean, where the tests' own server cannot be brought to raise them."""

from unittest.mock import MagicMock

import pytest
from trino.exceptions import TrinoUserError

from airflow_readiness_provider.backends.trino.session import Trino
from airflow_readiness_provider.errors import StoreError


def test_a_false_report_of_several_matches_is_worth_a_retry_and_names_the_releases():
    reported = {"errorName": "MERGE_TARGET_ROW_MULTIPLE_MATCHES", "errorType": "USER_ERROR", "message": "matched"}
    connection = MagicMock()
    connection.isolation_level.name = "AUTOCOMMIT"
    connection.cursor().execute.side_effect = [MagicMock(), TrinoUserError(reported)]
    with pytest.raises(StoreError, match="478 to 483"):
        Trino("lakehouse", lambda: connection, "UTC").execute("merge")
