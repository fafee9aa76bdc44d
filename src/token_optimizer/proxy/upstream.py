"""Where a request goes, and the connections that take it there."""

from __future__ import annotations

import ssl
from collections.abc import Mapping
from functools import lru_cache
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from token_optimizer.errors import ConfigError

ANTHROPIC, OPENAI = URL("https://api.anthropic.com"), URL("https://api.openai.com")
CHATGPT = URL("https://chatgpt.com/backend-api/codex")
_CONNECT_SECONDS = 30
_CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE")


def base_url(text: str) -> URL:
    """An upstream that the user gave. The error does not quote it, as it may hold a password."""
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise ConfigError("the upstream must be a URL that starts with http:// or https://")


def target(base: URL | None, path: str, query: str, headers: Mapping[str, str]) -> URL:
    """Append `path` and `query`, unchanged, to `base` or, with none, to the API's own provider."""
    if base is None and "chatgpt-account-id" in headers:
        base, path = CHATGPT, path.removeprefix("/v1")
    base = base or (ANTHROPIC if _is_anthropics(path, headers) else OPENAI)
    return URL.build(
        scheme=base.scheme,
        # The client's own credentials come before any in the upstream's URL.
        authority=(base.with_user(None) if "authorization" in headers else base).raw_authority,
        path=base.raw_path.rstrip("/") + path,
        query_string="&".join(filter(None, [base.raw_query_string, query])),
        encoded=True,
    )


def _is_anthropics(path: str, headers: Mapping[str, str]) -> bool:
    """Whether a request is meant for Anthropic. Its keys go to no one else, whatever the path."""
    return (
        path.startswith(("/v1/messages", "/api/"))
        or any(name in headers for name in ("anthropic-version", "anthropic-beta", "x-api-key"))
        or "sk-ant-" in headers.get("authorization", "")
    )


class Connections:
    """The client for upstream requests. It adds no header or cookie, and follows no redirect."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        """`environment` gives the outbound proxy and the certificates, as it would the client."""
        named = sorted((k, v) for k, v in environment.items() if k.lower().endswith("_proxy") and v)
        self._proxies = {key.lower().removesuffix("_proxy"): value for key, value in named}
        self._proxy_for = lru_cache(maxsize=64)(self._find_proxy)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_tls(environment)),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_field_size=2**16,
        )

    async def send(
        self, method: str, url: URL, headers: CIMultiDict[str], body: bytes
    ) -> aiohttp.ClientResponse:
        proxy = self._proxy_for(url.scheme, url.host_port_subcomponent)
        return await self._session.request(
            method, url, headers=headers, data=body or None, proxy=proxy, allow_redirects=False
        )

    async def close(self) -> None:
        await self._session.close()

    def _find_proxy(self, scheme: str, host: str | None) -> str | None:
        proxy = self._proxies.get(scheme) or self._proxies.get("all")
        if not proxy or proxy_bypass_environment(host, self._proxies):
            return None
        if proxy.startswith("socks"):  # Going direct instead would bypass the user's choice.
            raise aiohttp.ClientConnectionError("a SOCKS proxy")
        return proxy if "://" in proxy else f"http://{proxy}"


def _tls(environment: Mapping[str, str]) -> ssl.SSLContext | bool:
    extra = [name for name in _CERTIFICATES if environment.get(name)]
    if not (own := environment.get("CLAUDE_CODE_CLIENT_CERT")) and not extra:
        return True
    context, name = ssl.create_default_context(), ""
    try:
        for name in extra:
            context.load_verify_locations(environment[name])
        if own:
            key = environment.get(name := "CLAUDE_CODE_CLIENT_KEY")
            context.load_cert_chain(own, key, environment.get(f"{name}_PASSPHRASE", ""))
    except OSError as error:
        raise ConfigError(f"the file that {name} names cannot be used: {error}") from error
    return context
