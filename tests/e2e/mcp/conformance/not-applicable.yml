server:
  # The server has no MCP prompts.
  - caching:sep-2549-prompts-list-caching-hints
  # These call fixture tools that exist only in the tool's own example servers.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  - server-stateless:sep-2575-http-server-no-independent-requests-on-stream
  - server-stateless:sep-2575-server-no-log-without-loglevel
