"""`anybf16.LanguageModel`, and its parts: a model's `files`, its `config` and its `text`.

Each module imports the optional packages that it needs, so this one imports none of them.
"""
