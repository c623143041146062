"""The template that programs are forked from. It has no IPython, and leaves no trace that a program could trip on."""
