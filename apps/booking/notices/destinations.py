"""Where a webhook may be sent. Its address must not become a way into the site's own network."""

from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv6Address, ip_address, ip_network
from typing import NamedTuple

import httpx
from django.conf import settings

from apps.core.errors import Invalid

MAX_URL_LENGTH = 2000
MAX_PORT = 65535
NAT64 = ip_network("64:ff9b::/96")
PRIVATE = "Its address is not public, and BRIDGE_WEBHOOK_PRIVATE_HOSTS does not name its host"


class Guard(NamedTuple):
    is_production: bool
    private_hosts: Collection[str] = ()

    @classmethod
    def of_site(cls) -> "Guard":
        return cls(settings.PRODUCTION, settings.BRIDGE_WEBHOOK_PRIVATE_HOSTS)

    def checked(self, text: str) -> httpx.URL:
        """Refuse what the text alone shows to be wrong. A name is looked up only when a message is sent."""
        schemes = ("https",) if self.is_production else ("https", "http")
        try:
            url = httpx.URL(text)
            is_whole = url.host and url.scheme in schemes and (url.port is None or 0 < url.port <= MAX_PORT)
        except (httpx.InvalidURL, ValueError):
            is_whole = False
        if not is_whole or len(text) > MAX_URL_LENGTH or text.split() != [text]:
            starts = " or ".join(f"{scheme}://" for scheme in schemes)
            raise Invalid("url", f"Must be a whole address that starts with {starts}")
        if url.userinfo:
            raise Invalid("url", "Must hold no user name or password. The signature proves who is calling")
        with suppress(ValueError):
            if not self.admits(url.host, "127.0.0.1" if url.host == "localhost" else url.host):
                raise Invalid("url", PRIVATE)
        return url

    def admits(self, host: str, address: str) -> bool:
        """Whether a host may be reached at one of its IP addresses."""
        ip = ip_address(address)
        if isinstance(ip, IPv6Address):
            if ip.is_site_local:
                return self._names(host)
            # These forms reach the IPv4 address within them.
            ip = ip.ipv4_mapped or ip.sixtofour or (ip_address(ip.packed[-4:]) if ip in NAT64 else ip)
        is_public = ip.is_global and not (ip.is_multicast or ip.is_reserved)
        return is_public or (ip.is_loopback and not self.is_production) or self._names(host)

    def _names(self, host: str) -> bool:
        return host.lower() in {each.strip().strip("[]").lower() for each in self.private_hosts}
