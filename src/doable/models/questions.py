"""Questions whose outcomes may be expressions in the language of structural models."""

from doable.algebra.expression import Expression
from doable.language.question import parse_question
from doable.language.scanner import Scanner


def read_text(text: str) -> Expression:
    """Read any question. The model language, which needs numpy, is loaded only for an expression or a policy."""

    def read_outcome(scanner: Scanner) -> str:
        from doable.models.structural.outcomes import read_outcome

        return read_outcome(scanner)

    def read_policy(scanner: Scanner) -> str:
        from doable.models.structural.policies import read_policy

        return read_policy(scanner)

    return parse_question(text, read_outcome, read_policy)
