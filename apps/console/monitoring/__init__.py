"""`/metrics`, and the alerts on work that is late. They read both sides, as the first page does."""
