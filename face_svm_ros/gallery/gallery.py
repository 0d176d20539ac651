"""The public interface to the enrolled people: `FacePipeline.gallery`."""

import logging
from collections.abc import Iterable

from face_svm_ros.errors import InputError
from face_svm_ros.gallery.enroller import Enroller
from face_svm_ros.gallery.storage import Person
from face_svm_ros.vision.tile import Pixels

logger = logging.getLogger(__name__)


class Gallery:
    """Each change is on disk, and in use, when its method returns. Safe from any thread."""

    def __init__(self, enroller: Enroller) -> None:
        self._enroller, self._file = enroller, enroller.file

    def enrol(self, name: str, images: Iterable[Pixels], force: bool = False) -> int:
        """Add samples from `images` to a new or enrolled person, and return the number added.

        An image without exactly one usable face, or with another person's, is skipped with a
        logged warning. If no image remains, this raises `InputError`. `force` skips the identity
        checks.
        """
        embeddings, indices, error_message = [], [], "images is empty"
        for index, image in enumerate(images):
            try:
                embeddings.append(self._enroller.embed_image(image))
                indices.append(index)
            except InputError as error:
                error_message = str(error)
                logger.warning("image %d of %r skipped: %s", index, name, error)
        if not embeddings:
            raise InputError(f"no image of {name!r} can be used: {error_message}")
        result = self._enroller.add_embeddings(name, embeddings, force)
        for outlier in result.outlier_indices:
            logger.warning("image %d of %r skipped: it shows someone else", indices[outlier], name)
        if result.warning:
            logger.warning("%s", result.warning)
        logger.info("enrolled %r: %d new samples", result.name, result.sample_count)
        return result.sample_count

    def people(self) -> list[Person]:
        """Return each `name`, with its number of `samples`, in order of name."""
        return self._file.list_people()

    def rename(self, old: str, new: str) -> None:
        self._file.rename_person(old, new)
        self._enroller.classifiers.try_refresh()

    def merge(self, duplicate: str, kept: str) -> None:
        """Merge two entries of the same person, under the name `kept`."""
        self._file.merge_people(duplicate, kept)
        self._enroller.classifiers.try_refresh()

    def forget(self, name: str) -> None:
        """Erase a person's name, images and embeddings."""
        self._file.forget_person(name)
        self._enroller.classifiers.try_refresh()
        logger.info("forgot %r", name)
