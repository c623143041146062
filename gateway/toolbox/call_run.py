def _call_run(arguments):
    import json, os.path

    args, artifacts = json.loads(arguments)
    args.setdefault("artifacts", [os.path.abspath(path) for path in artifacts])
    try:
        function = run
    except NameError:
        raise NameError("the code must define run(args)") from None
    value = function(args)
    if hasattr(value, "__await__"):
        value.close()
        raise TypeError("run(args) must be a plain function, not an async one")

    class Returned:
        def _repr_pretty_(self, printer, cycle):
            try:
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            except (TypeError, ValueError):
                text = str(value)
            printer.text(text)

    return None if value is None else Returned()
