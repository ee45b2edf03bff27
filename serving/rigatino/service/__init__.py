"""The HTTP service: routers over one transport-independent data plane."""
