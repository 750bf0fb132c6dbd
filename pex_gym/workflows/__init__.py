"""One module for each command. Each has one public function, which the CLI and `pex_gym` both offer."""
