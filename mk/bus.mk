# The scripts that Redis runs.
EMBED += $(wildcard common/bus/lua/*.lua common/bus/scripts/*.lua)
