"""The states that the store cannot handle yet, and that the random sequences stay out of.

Each has an expected failure in tests/test_sequences.py. Once the store handles them, delete this
file, its uses and those marks.
"""

from support import sidecars
from support.sequences.packages import KERNELS
from support.sequences.steps import NAMED

EQUAL_LIBRARIES = "equal libraries at two paths share one store"
UNKNOWN_STORE = "a run does not know of a store that serves the environment"
SHARED_SITE = "two environments share a site-packages"
STORE_AS_INPUT = "a command is given a store"


def gap(world, verb, name, *arguments):
    """The gap that this step would enter, or None."""
    if verb in ("ask_store", "verify_truncated_store", "delete_and_sync_store"):
        return STORE_AS_INPUT
    env = world.environments.get(name)
    if not env:
        return None
    if verb == "share_site" or (verb == "duplicate" and env.site.is_symlink()):
        return SHARED_SITE

    names_store = verb == "patch" and NAMED in arguments[-1]
    if names_store and (env.path / sidecars.STORE).exists():
        return UNKNOWN_STORE
    if not names_store and not env.uses_named_store:
        return None
    is_sync = verb == "sync" or (verb == "follow" and arguments[0] == "status")
    if is_sync or verb == "prune" or (verb == "patch" and not names_store):
        return UNKNOWN_STORE

    # An entry knows one path. A copy or a move gives its library a second.
    if verb in ("duplicate", "move"):
        return EQUAL_LIBRARIES
    kernels = {package.release.kernel for package in env.packages.values()}
    if verb == "install":
        kernels |= {KERNELS[requirement] for requirement in arguments}
    others = [e for e in world.environments.values() if e.uses_named_store and e is not env]
    taken = {package.release.kernel for e in others for package in e.packages.values()}
    taken |= {kernel for kernel, path in world.stored_by.items() if path != env.path.resolve()}
    return EQUAL_LIBRARIES if kernels & taken else None
