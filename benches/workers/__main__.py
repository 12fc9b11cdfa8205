import importlib
import json
import sys

module, function, arguments = sys.argv[1:]
result = getattr(importlib.import_module(f"workers.{module}"), function)(**json.loads(arguments))
print(f"\n{json.dumps(result)}")
