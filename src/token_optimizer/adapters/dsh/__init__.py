"""DeepSeek Harness (DSH): a JavaScript bundle inside it, and the Python child that decides."""
