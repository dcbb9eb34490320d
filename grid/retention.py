"""Removing the weights that `keep` does not ask for. Scores and predictions always stay."""

from grid.ledger import FILE_NAME, Ledger
from grid.store import Store


def remove_unwanted(ledger: Ledger, store: Store) -> None:
    """Of this experiment's stages, spare those that any experiment in the store wants."""
    if ledger.keep == "all":
        return
    unwanted = {key for run in ledger.runs for key in run.stages} - ledger.wanted_weights(store)
    for file in store.out.glob(f"*/{FILE_NAME}"):
        if file.parent.name != ledger.name:
            unwanted -= Ledger.read(file).wanted_weights(store)
    for key in unwanted:
        store.weights_file(key).unlink(missing_ok=True)
