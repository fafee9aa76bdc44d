"""The local dashboard. Only `server` needs the extra; replay shares the markup and charts."""
