"""Documents, screenshots, comics and line art, whose backgrounds can be continued exactly."""
