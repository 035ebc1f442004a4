"""Published models: their pins, download and parsing."""
