"""Calls through providers' batch APIs: uploading, creating, finding, collecting and cleaning up."""
