"""How each kind of object store is addressed and logged in to.

Given no credentials, obstore asks the cloud's metadata address. So it is never started without a complete set, unless
the user asked for `instance_credentials` or `anonymous`.
"""

import math
import os
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import msgspec

from rowgate.errors import UsageError
from rowgate.io.places.location import Location, Patience, Url
from rowgate.settings import setting


class _Cloud(msgspec.Struct, frozen=True):
    store: str  # obstore's class
    variables: Mapping[str, tuple[str, ...]]  # each option, with the variables that stand in for it
    logins: tuple[tuple[str, ...], ...]  # the sets of options that are enough to log in


_S3 = _Cloud(
    "S3Store",
    {
        "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
        "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
        "access_key_id": ("AWS_ACCESS_KEY_ID",),
        "secret_access_key": ("AWS_SECRET_ACCESS_KEY",),
        "session_token": ("AWS_SESSION_TOKEN",),
        "web_identity_token_file": ("AWS_WEB_IDENTITY_TOKEN_FILE",),
        "role_arn": ("AWS_ROLE_ARN",),
    },
    (("access_key_id", "secret_access_key"), ("web_identity_token_file", "role_arn")),
)
_GOOGLE = _Cloud(
    "GCSStore",
    {
        "endpoint": (),
        "application_credentials": ("GOOGLE_APPLICATION_CREDENTIALS",),
        "service_account_key": ("GOOGLE_SERVICE_ACCOUNT_KEY",),
    },
    (("application_credentials",), ("service_account_key",)),
)
_AZURE = _Cloud(
    "AzureStore",
    {
        "endpoint": ("AZURE_STORAGE_ENDPOINT",),
        "account_name": ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"),
        "account_key": ("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"),
        "sas_key": ("AZURE_STORAGE_SAS_KEY", "AZURE_STORAGE_SAS_TOKEN"),
        "client_id": ("AZURE_CLIENT_ID",),
        "client_secret": ("AZURE_CLIENT_SECRET",),
        "tenant_id": ("AZURE_TENANT_ID",),
        "federated_token_file": ("AZURE_FEDERATED_TOKEN_FILE",),
    },
    (
        ("account_key",),
        ("sas_key",),
        ("client_id", "client_secret", "tenant_id"),
        ("client_id", "federated_token_file", "tenant_id"),
    ),
)
_CLOUDS = {"s3": _S3, "gs": _GOOGLE, "az": _AZURE, "abfss": _AZURE}
_FILES = ("web_identity_token_file", "application_credentials", "federated_token_file")
_NO_ACCOUNT = '{"disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""}'


@dataclass(frozen=True, repr=False)
class _Options(Patience):
    anonymous: bool = setting("Send no credentials, for a public bucket.", False)
    instance_credentials: bool = setting("Ask this machine's cloud for credentials.", False)
    retries: int = setting("How often a failed request is repeated.", 5)


@dataclass(frozen=True, repr=False)
class Bucket:
    address: str
    store: str
    config: Mapping[str, str]  # under obstore's names
    timeout: float
    retries: int

    @property
    def client_options(self) -> dict[str, str]:
        """Only silence is limited. The libraries' own limit on a whole request would fail every large file."""
        limit = f"{math.ceil(self.timeout * 1000)}ms"
        allows_http = any(value.startswith("http://") for value in self.config.values())
        return {
            "connect_timeout": limit,
            "read_timeout": limit,
            "timeout": "7d",
            "allow_http": str(allows_http).lower(),
        }

    @property
    def whereabouts(self) -> str:
        """As a query, what tells this bucket from one of the same name in another store or account."""
        found = {key: self.config[key] for key in ("account_name",) if key in self.config}
        if endpoint := self.config.get("endpoint") or self.config.get("base_url"):
            url = Url.of(endpoint)
            found["endpoint"] = f"{endpoint.partition(':')[0]}://{url.host.lower()}{url.path.rstrip('/')}"
        return urlencode(found, safe=":/")

    @classmethod
    def of(cls, location: Location) -> Bucket:
        cloud, url = _CLOUDS[location.scheme], location.url
        if url.password is not None or (url.user and cloud is not _AZURE) or not url.host:
            raise UsageError(f"expected {location.scheme}://BUCKET/KEY; credentials go in options or variables")
        location.allow_only(*cloud.variables, "anonymous", "instance_credentials", "retries", "timeout")
        own = {key: value for key, value in location.options.items() if key not in cloud.variables}
        options = replace(location, options=own).settings(_Options)
        config = _config(cloud, location)
        if options.anonymous:
            config["skip_signature"] = "true"
            if cloud is _GOOGLE:  # its uploads fetch a token even so, unless an account says that none is needed
                config["service_account_key"] = _NO_ACCOUNT
        elif not _can_log_in(cloud, config) and not (options.instance_credentials or _allows_instance()):
            usual = cloud.logins[0]
            raise UsageError(
                f"{location.shown}: no credentials; set {' and '.join(cloud.variables[key][0] for key in usual)},"
                f" or the option {' and '.join(usual)}. For this machine's role, set instance_credentials=true;"
                " for a public bucket, anonymous=true"
            )
        if "endpoint" in config:
            if not config["endpoint"].startswith(("http://", "https://")):
                raise UsageError(f"{location.shown}: the endpoint must start with https:// or http://")
            if cloud is _GOOGLE:
                config["base_url"] = config.pop("endpoint")
            elif cloud is _S3 and (os.environ.get("AWS_ENDPOINT_URL_S3") or config["endpoint"]) != config["endpoint"]:
                # obstore would obey the variable, and send the rows to the wrong store.
                raise UsageError(f"{location.shown}: AWS_ENDPOINT_URL_S3 names another endpoint; unset it")
        address = f"{location.scheme}://{f'{url.user}@' if url.user else ''}{url.host}"
        return cls(address, cloud.store, config, options.timeout, max(options.retries, 0))


def _config(cloud: _Cloud, location: Location) -> dict[str, str]:
    given = {key: str(value) for key, value in location.options.items() if key in cloud.variables and value}
    given |= {key: str(location.file(given[key])) for key in _FILES if key in given}
    found = {key: os.environ[n] for key, names in cloud.variables.items() for n in names[::-1] if os.environ.get(n)}
    if _can_log_in(cloud, given):  # two logins must not mix
        found = {key: found[key] for key in ("endpoint", "region", "account_name") if key in found}
    elif cloud is _GOOGLE and not found:
        gcloud = Path.home() / ".config/gcloud/application_default_credentials.json"
        found = {"application_credentials": str(gcloud)} if gcloud.is_file() else {}
    if location.url.user:  # CONTAINER@ACCOUNT.dfs.core.windows.net
        found.pop("account_name", None)
    return found | given


def _can_log_in(cloud: _Cloud, config: Mapping[str, str]) -> bool:
    return any(set(login) <= config.keys() for login in cloud.logins)


def _allows_instance() -> bool:
    return os.environ.get("ROWGATE_INSTANCE_CREDENTIALS", "").lower() in ("true", "1")
