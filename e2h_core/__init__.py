"""The Easy-to-Hard method: data, prompts, curriculum, scoring and the T5 engine."""
