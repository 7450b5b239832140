import os
from unittest import mock

import pytest
from servers import KEY, SECRET, Bucket


@pytest.fixture(scope="module")
def s3(minio_url):
    """A bucket, with the settings to reach it in this process alone."""
    settings = {
        "AWS_ENDPOINT_URL": minio_url,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with mock.patch.dict(os.environ, settings):
        yield Bucket(minio_url)
