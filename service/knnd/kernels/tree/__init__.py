"""Building and walking trees."""
