"""The action and the services that manage the gallery. None of them blocks frame processing."""

from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from face_svm_ros.action import Enroll
from face_svm_ros.errors import InputError
from face_svm_ros.gallery.enroller import EnrollmentResult
from face_svm_ros.gallery.errors import EnrollmentError, EnrollmentErrorCode, assign_error_code
from face_svm_ros.gallery.gallery import Gallery
from face_svm_ros.gallery.live_enrollment import LiveEnrollment
from face_svm_ros.identification import FaceIdentifier
from face_svm_ros.media.decoder import is_video
from face_svm_ros.media.images import decode_compressed
from face_svm_ros.msg import EnrollOutcome
from face_svm_ros.recognition.quality import QualityIssue
from face_svm_ros.ros.conversions.images import image_from_message
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.srv import EnrollImage, Forget, ListPeople, Rename
from face_svm_ros.vision.tile import Pixels


@dataclass
class _ActiveGoal:
    goal: Any
    enrollment: LiveEnrollment
    last_feedback: tuple[int, QualityIssue] | None = None


class GalleryServices:
    """The servers outlive a lifecycle cleanup, so that every pending request gets a response."""

    def __init__(self, node: ManagedNode) -> None:
        self._attached_identifier: FaceIdentifier | None = None
        self._node = node
        self._active_goals: dict[bytes, _ActiveGoal] = {}
        self._is_closed = False
        self._worker = futures.ThreadPoolExecutor(1, "gallery")
        # In the default group, a pending request would block the node's other callbacks.
        group = ReentrantCallbackGroup()
        self._action_server = ActionServer(
            node,
            Enroll,
            "enroll",
            self._execute_enroll_goal,
            cancel_callback=self._cancel_enroll_goal,
            callback_group=group,
        )
        self._services = [
            node.create_service(service_type, name, callback, callback_group=group)
            for service_type, name, callback in (
                (EnrollImage, "enroll_image", self._handle_enroll_image),
                (Forget, "forget", self._handle_forget),
                (ListPeople, "people", self._handle_list_people),
                (Rename, "rename", self._handle_rename),
            )
        ]

    @property
    def _identifier(self) -> FaceIdentifier:
        if self._attached_identifier is None:
            raise InputError("the node is not configured")
        return self._attached_identifier

    @property
    def _gallery(self) -> Gallery:
        return Gallery(self._identifier.enroller)

    @contextmanager
    def attach_identifier(self, identifier: FaceIdentifier) -> Iterator[None]:
        """Serve requests with `identifier` in this context. Outside it, requests fail."""
        self._attached_identifier = identifier
        try:
            yield
        finally:
            self._attached_identifier = None

    def publish_feedback(self) -> None:
        for active_goal in self._active_goals.values():
            enrollment = active_goal.enrollment
            sample_count, hint = progress = enrollment.sample_count, enrollment.hint
            if progress != active_goal.last_feedback:
                active_goal.last_feedback = progress
                feedback = Enroll.Feedback(gathered=sample_count, wanted=enrollment.requested_count)
                feedback.hint, feedback.hint_code = hint.value, getattr(feedback, hint.name)
                active_goal.goal.publish_feedback(feedback)

    def close(self) -> None:
        self._is_closed = True
        self._worker.shutdown()
        self._action_server.destroy()
        for service in self._services:
            self._node.destroy_service(service)

    async def _execute_enroll_goal(self, goal: Any) -> Enroll.Result:
        key, request = bytes(goal.goal_id.uuid), goal.request
        try:
            if goal.is_cancel_requested:
                raise EnrollmentError(EnrollmentErrorCode.CANCELLED, "the enrollment was cancelled")
            if not self._node.is_active:
                raise InputError("the node is not active")
            track_id = (
                self._identifier.find_track_id(request.person)
                if request.person
                else request.track_id
            )
            enrollment = self._identifier.start_enrollment(
                request.name, track_id, request.samples, request.timeout, request.force
            )
            self._active_goals[key] = _ActiveGoal(goal, enrollment)
            result = await self._await_future(enrollment.result)
        except InputError as error:
            (goal.canceled if goal.is_cancel_requested else goal.abort)()
            return Enroll.Result(wanted=request.samples, **self._report_failure(error))
        finally:
            self._active_goals.pop(key, None)
        goal.succeed()
        return Enroll.Result(wanted=request.samples, **self._report_success(result))

    def _cancel_enroll_goal(self, goal: Any) -> CancelResponse:
        if active_goal := self._active_goals.get(bytes(goal.goal_id.uuid)):
            active_goal.enrollment.cancel()
        return CancelResponse.ACCEPT

    async def _handle_enroll_image(
        self, request: EnrollImage.Request, _: Any
    ) -> EnrollImage.Response:
        def enroll_image() -> EnrollmentResult:
            messages = [
                message for message in (request.image, request.compressed) if len(message.data)
            ]
            with assign_error_code(EnrollmentErrorCode.BAD_REQUEST):
                if len(messages) != 1:
                    raise InputError("set exactly one of image and compressed")
                image = _decode_photograph(messages[0])
            enroller = self._identifier.enroller
            return enroller.add_embeddings(
                request.name, [enroller.embed_image(image)], request.force
            )

        try:
            return EnrollImage.Response(
                **self._report_success(await self._run_in_worker(enroll_image))
            )
        except InputError as error:
            return EnrollImage.Response(**self._report_failure(error))

    async def _handle_forget(self, request: Forget.Request, _: Any) -> Forget.Response:
        try:
            await self._run_in_worker(self._gallery.forget, request.name)
        except InputError as error:
            return Forget.Response(success=False, message=str(error))
        self._node.get_logger().info(f"Forgot {request.name!r}")
        return Forget.Response(success=True)

    async def _handle_rename(self, request: Rename.Request, _: Any) -> Rename.Response:
        try:
            await self._run_in_worker(self._gallery.rename, request.name, request.new_name)
        except InputError as error:
            return Rename.Response(success=False, message=str(error))
        self._node.get_logger().info(f"Renamed {request.name!r} to {request.new_name!r}")
        return Rename.Response(success=True)

    async def _handle_list_people(self, *_: Any) -> ListPeople.Response:
        try:
            people = await self._run_in_worker(self._gallery.people)
        except InputError as error:
            return ListPeople.Response(success=False, message=str(error))
        names, samples = [person.name for person in people], [person.samples for person in people]
        return ListPeople.Response(success=True, names=names, samples=samples)

    def _report_success(self, result: EnrollmentResult) -> dict[str, Any]:
        """Log `result`, and return the fields of the response."""
        text = f"Enrolled {result.name!r}: {result.sample_count} new samples. {result.warning}"
        self._node.get_logger().info(text.strip())
        outcome = EnrollOutcome(name=result.name, similar=result.similar_name)
        return {
            "success": True,
            "message": result.warning,
            "samples": result.sample_count,
            "outcome": outcome,
        }

    def _report_failure(self, error: InputError) -> dict[str, Any]:
        self._node.get_logger().info(f"Enrollment failed: {error}")
        outcome = EnrollOutcome(failure=EnrollOutcome.UNAVAILABLE)
        if isinstance(error, EnrollmentError):
            outcome.failure, outcome.conflict = getattr(outcome, error.code.name), error.conflict
        return {"success": False, "message": str(error), "outcome": outcome}

    async def _run_in_worker(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await self._await_future(self._worker.submit(function, *arguments))

    async def _await_future(self, future: "futures.Future[Any]") -> Any:
        """Wait for another thread without blocking the executor."""
        executor = self._node.executor
        done = Future(executor=executor)

        def wake_executor(_: Any) -> None:
            if not self._is_closed:  # Responding through a destroyed server would crash the node.
                done.set_result(None)
                executor.wake()

        future.add_done_callback(wake_executor)
        await done
        return future.result()


def _decode_photograph(message: Any) -> Pixels:
    """Unlike a camera's frame, a photograph is rotated by its EXIF orientation."""
    if hasattr(message, "format") and not is_video(message):
        return decode_compressed(message.data, message.format, apply_orientation=True)
    return image_from_message(message)
