class Follower:
    """An outside system that keeps a copy of every booking by following the cursor."""

    def __init__(self, api, limit=100):
        self.api, self.query = api, {"limit": limit}
        self.copy, self.restarts = {}, 0

    def catch_up(self):
        """Give the ids that it is told of, in order."""
        told = []
        while True:
            page = self.api.get("bookings", **self.query).json()
            if page.get("restarted"):
                self.copy, self.restarts = {}, self.restarts + 1
            self.copy |= {each["id"]: each for each in page["results"]}
            self.query["after"] = page["cursor"]
            told += [each["id"] for each in page["results"]]
            if not page["next"]:
                return told

    def is_right(self):
        return all(self.api.get(f"bookings/{id}").json() == each for id, each in self.copy.items())
