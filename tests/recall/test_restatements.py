"""Which lessons count as one. The pairs are model-labelled."""

import pytest

from reasoning_memory._recall.lessons.restatements import main_words, restates


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Ask for the fare class first.", "ask  for the fare class FIRST"),
        ("Ask for the fare class first.", "Always ask the customer for the fare class before booking."),
        (
            "Check the reservation's cabin class before cancelling.",
            "Verify the cabin class of the reservation before you cancel it.",
        ),
        ("Always look up the reservation before cancelling.", "Before cancelling, fetch the reservation details."),
        ("Look the order up, then refund it.", "Make sure to check the order prior to refunding."),
        ("Never push to main.", "Don\u2019t push to main, because it deploys."),
        ("Use pnpm instead of npm.", "Use pnpm, not npm."),
        ("Run `make test` first.", "First run make test."),
        ("If the card is declined, then offer a voucher.", "Offer a voucher when the card is declined."),
        ("Don't forget to run the tests.", "You must run the tests!"),
        ("先に運賃クラスを聞く。", "先に運賃クラスを聞く"),
    ],
)
def test_a_restatement_is_known(one, other):
    assert restates(one, other) and restates(other, one) and main_words(one) == main_words(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Always offer a refund.", "Never offer a refund."),
        ("Do retry the payment.", "Don't retry the payment."),
        ("Retry the payment.", "Do Not retry the payment."),
        ("Do not always retry.", "Never retry."),
        ("You must not retry.", "You do not have to retry."),
        ("You may retry.", "You must retry."),
        ("Offer a refund.", "Refuse to offer a refund."),
        ("Allow 2 bags.", "Allow 3 bags."),
        ("Refund if the total is > 100.", "Refund if the total is < 100."),
        ("Run grep with -f.", "Run grep with -F."),
        ("Use Python 3.1.", "Use Python 3.10."),
        ("Escalate to Ann.", "Escalate to Anne."),
        ("Offer plan A.", "Offer a plan."),
        ("Enable the cache.", "Disable the cache."),
        ("Turn logging on.", "Turn logging off."),
        ("Use pnpm, not npm.", "Use npm, not pnpm."),
        ("Use pnpm instead of npm.", "Use npm, not pnpm."),
        ("Convert dollars to euros.", "Convert euros to dollars."),
        ("Convert the price of dollars to euros.", "Convert the price of euros to dollars."),
        ("Pay before you book.", "Pay after you book."),
        ("Pay before you book.", "Book before you pay."),
        ("Pay first.", "Pay last."),
        ("Pay before.", "Pay after."),
        ("Refund if it is late.", "Refund unless it is late."),
        ("Refund the fare.", "Refund the fare if the flight is late."),
        ("Do not cancel economy tickets.", "Do not cancel basic economy tickets."),
        ("Use fetch instead of get.", "Use get instead of fetch."),
        ("Say customer, never user.", "Say user, never customer."),
        ("Import requests, not request.", "Import request, not requests."),
        ("Run `make test`.", "Run `make tests`."),
        ("Refund first and cancel.", "Refund and cancel first."),
        ("Offer the first flight.", "Offer the flight."),
        ("Sign with your name.", "Sign with their name."),
        ("Immer erstatten.", "Nie erstatten."),
        ("可以退款。", "不可以退款。"),
    ],
)
def test_an_opposite_or_another_rule_is_never_taken_for_one(one, other):
    assert not restates(one, other) and not restates(other, one)
