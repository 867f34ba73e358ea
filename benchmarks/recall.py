"""Recall@10 through the real command, with one home for each conversation.

    python -m benchmarks recall "$FAMULUS_EVAL_DATA/recall" [--embeddings FOLDER [--reranker FOLDER]]

The folder holds NAME.messages.jsonl, as `famulus sessions import` takes it, and NAME.questions.jsonl with a
`question` and the `evidence` ids on each line.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean


def famulus(home, *args, stdin=""):
    env = os.environ | {"FAMULUS_HOME": str(home)}
    command = [sys.executable, "-m", "famulus", *map(str, args)]
    return subprocess.run(command, input=stdin, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def shares_found(messages, embeddings="", reranker=""):
    """For each question, the share of its evidence that is among the first ten results."""
    lines = messages.with_name(messages.name.replace(".messages.", ".questions.")).read_text().splitlines()
    questions = [json.loads(line) for line in lines]
    with tempfile.TemporaryDirectory() as home:
        models = {"embeddings": str(embeddings), "reranker": str(reranker)}
        Path(home, "config.yaml").write_text(json.dumps({"memory": models}))
        famulus(home, "sessions", "import", messages)
        typed = "".join(" ".join(question["question"].split()) + "\n" for question in questions)
        answers = famulus(home, "sessions", "search", "--json", "--limit", 10, "-", stdin=typed).split("\n")[:-1]
    found = ({hit["id"] for hit in json.loads(answer)} for answer in answers)
    return [mean(id in ids for id in question["evidence"]) for question, ids in zip(questions, found, strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embeddings", default="")
    parser.add_argument("--reranker", default="")
    arguments = parser.parse_args()
    everything = []
    for file in sorted(arguments.folder.glob("*.messages.jsonl")):
        everything += (shares := shares_found(file, arguments.embeddings, arguments.reranker))
        print(f"{file.name}: {mean(shares):.3f}")
    print(f"recall@10 over {len(everything)} questions: {mean(everything):.3f}")
