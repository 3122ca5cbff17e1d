"""Learning from logs that keep coming: joined, guarded and published as they do."""

from clickodds.training.following.follower import follow
from clickodds.training.following.options import FollowOptions
from clickodds.training.following.releasing import Publishing
from clickodds.training.following.status import Alarm, Status, accept, read_status

__all__ = ["Alarm", "FollowOptions", "Publishing", "Status", "accept", "follow", "read_status"]
