"""The host, its sessions, and the steps of one request."""
