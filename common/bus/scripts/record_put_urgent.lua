#!lua flags=allow-oom
-- For a record that must be written when Redis is out of memory.
-- same as record_put
