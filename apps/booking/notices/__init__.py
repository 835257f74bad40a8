"""What became of a booking, recorded with the change and then sent by mail and to webhooks."""
