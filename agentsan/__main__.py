"""`python -m agentsan`."""

from agentsan.cli import main

raise SystemExit(main())
