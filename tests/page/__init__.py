"""Browser tests of the editor. Being a package lets them share one browser that closes before other tests run."""
