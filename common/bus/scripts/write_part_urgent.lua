#!lua flags=allow-oom
-- For what must get through when Redis is out of memory.
-- same as write_part
