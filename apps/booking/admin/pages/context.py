"""What the office's pages give their templates."""

from typing import Any

Context = dict[str, Any]
NOT_BOOKABLE = {"mirror_only": "Not open to bookings", "paused": "Bookings are paused"}
