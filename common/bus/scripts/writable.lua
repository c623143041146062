#!lua
-- Redis refuses a script without flags whenever it would refuse a write, as when it is out of memory.
return '{}'
