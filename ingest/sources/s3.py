"""Druid's S3 settings as the options of s3fs, and s3fs as msq sets it up."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from ingest.access import Access
from ingest.errors import invalid
from ingest.sources.files import blamed_on
from ingest.sources.options import S3Options, revealed
from segments.s3 import policy


def s3fs_options(
    options: S3Options, access: Access, check: Callable[[str], None]
) -> dict[str, Any]:
    """Without keys, AWS's usual environment variables, files and roles apply.

    `check` is the one of `access` for reading or for writing.
    """
    given, endpoint = options.properties, options.endpoint_config
    keys = {
        "key": revealed(given.access_key_id, access),
        "secret": revealed(given.secret_access_key, access),
        "token": revealed(given.session_token, access),
    }
    if (keys["key"] is None) != (keys["secret"] is None):
        raise invalid("S3 needs accessKeyId and secretAccessKey together.")
    url = endpoint.url
    if url and "://" not in url:
        url = f"{options.client_config.protocol}://{url}"
    if url and "@" in url:
        raise invalid('An S3 endpoint cannot hold credentials: give them in "properties".')
    if url and url.rstrip("/") != (policy.own_endpoint() or "").rstrip("/"):
        check(url)
        if keys["key"] is None and not given.anonymous:
            access.refuse("its own AWS credentials to go to another endpoint. Give keys for it")
    config: dict[str, Any] = {}
    if options.client_config.enable_path_style_access:
        config["s3"] = {"addressing_style": "path"}
    if proxy := options.proxy_config:
        access.refuse("proxyConfig")
        user, password = (
            quote(part or "", "") for part in (proxy.username, revealed(proxy.password, access))
        )
        address = f"http://{f'{user}:{password}@' if user else ''}{proxy.host}:{proxy.port}"
        config["proxies"] = {"http": address, "https": address}
    if given.assume_role_arn:
        access.refuse("assumeRoleArn")
        keys = _assumed_keys(options, keys, url, config)
    return {
        **keys,
        "anon": given.anonymous,
        "endpoint_url": url,
        "client_kwargs": {"region_name": endpoint.signing_region}
        if endpoint.signing_region
        else {},
        "config_kwargs": config,
    }


def s3fs_for(settings: dict[str, Any]) -> Any:
    """By itself, s3fs tries only a broken connection or a cut reply again."""
    from aiobotocore.session import AioSession
    from s3fs import S3FileSystem

    session = AioSession(profile=settings.pop("profile", None))
    policy.end_redirect_loops(session)
    session.register("needs-retry.s3", _pause_before_retry)
    session.register("after-call.s3", _reword)
    config = policy.client_settings() | (settings.pop("config_kwargs", None) or {})
    return S3FileSystem(**settings, session=session, config_kwargs=config)


def _pause_before_retry(
    response: Any, caught_exception: Exception | None, attempts: int, **_: object
) -> float | None:
    from botocore.exceptions import ConnectionError

    if response is None:
        allowed = policy.TRIES_UNREACHED if isinstance(caught_exception, ConnectionError) else 1
    else:
        allowed = policy.TRIES if policy.may_pass(*policy.fault_in(response[1])) else 1
    return policy.pause_after(attempts) if attempts < allowed else None


def _reword(parsed: Any, **_: object) -> None:
    if "Error" in parsed:
        cause, advice = policy.explanation(*policy.fault_in(parsed))
        parsed["Error"]["Message"] = f"{cause}. {advice}".rstrip(". ")


def _assumed_keys(
    options: S3Options, keys: dict[str, str | None], url: str | None, config: dict[str, Any]
) -> dict[str, str | None]:
    import botocore.config
    import botocore.session

    given = options.properties
    external = (
        {"ExternalId": given.assume_role_external_id} if given.assume_role_external_id else {}
    )
    with blamed_on(f"S3 as the role {given.assume_role_arn}"):
        client = botocore.session.get_session().create_client(
            "sts",
            region_name=options.endpoint_config.signing_region,
            endpoint_url=None if url and ".amazonaws.com" in url else url,
            aws_access_key_id=keys["key"],
            aws_secret_access_key=keys["secret"],
            aws_session_token=keys["token"],
            config=botocore.config.Config(**config),
        )
        role = client.assume_role(RoleArn=given.assume_role_arn, RoleSessionName="msq", **external)
    names = {"key": "AccessKeyId", "secret": "SecretAccessKey", "token": "SessionToken"}
    return {key: role["Credentials"][name] for key, name in names.items()}
