"""The local dashboard. Only `server` needs the extra; replay shares the templates and the chart."""
