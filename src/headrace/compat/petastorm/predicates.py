"""Choosing rows."""

from headrace.compat._reader.predicates import PredicateBase as PredicateBase
from headrace.compat._reader.predicates import in_intersection as in_intersection
from headrace.compat._reader.predicates import in_lambda as in_lambda
from headrace.compat._reader.predicates import in_negate as in_negate
from headrace.compat._reader.predicates import in_pseudorandom_split as in_pseudorandom_split
from headrace.compat._reader.predicates import in_reduce as in_reduce
from headrace.compat._reader.predicates import in_set as in_set
