"""Tests of a certificate's assumptions against the data. None of them changes anything."""
