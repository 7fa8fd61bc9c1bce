"""Distances in a kernel's feature space, and how much a shift distorts them."""

from credal_fast._geometry.class_distortion import ClassDistortion, class_distortion
from credal_fast._geometry.distances import chord_distance, geodesic_distance
from credal_fast._geometry.distortion import Distortion, distortion

__all__ = ["ClassDistortion", "Distortion", "chord_distance", "class_distortion", "distortion", "geodesic_distance"]
