"""Data sets for the tests of the loader."""

import random

import numpy as np

import typedtensor as tt


def noisy(index):
    return index, random.random(), float(np.random.rand()), tt.rand(())


class Noisy:
    """Each sample has its index, and a draw from each generator. `action(index)` runs first."""

    def __init__(self, length, action=int):
        self.length, self.action = length, action

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.action(index)
        return noisy(index)


class Stream:
    def __init__(self, length, action=int):
        self.samples = Noisy(length, action)

    def __iter__(self):
        return (self.samples[index] for index in range(len(self.samples)))


def values(batches):
    return [[x.tolist() for x in batch] for batch in batches]


def indices(batches):
    return [batch[0].tolist() for batch in batches]
