"""Resource Booking's answers to Timetabler."""

from apps.adapter.queries import applied_sequence
from apps.core.flags import read_flags
from apps.core.models import Side
from apps.core.ports import port_routes
from apps.core.scopes import get_scope
from timetabler_bridge.ports import Authority, AuthorityStatus


class LocalAuthority(Authority):
    def status(self, scope_key: str) -> AuthorityStatus:
        scope = get_scope(scope_key)
        flags = read_flags(scope, Side.BOOKING)
        return AuthorityStatus(flags.mode, flags.reverse_delivery, applied_sequence(scope))


urlpatterns = port_routes(Authority, LocalAuthority())
