"""Train a small convolutional classifier under MirroredStrategy, with an all-reduce in every step."""

import argparse
from typing import List

import tensorflow as tf

ALL_REDUCES = {
    "default": lambda: None,  # NCCL on GPUs; it has no CPU kernel, so a reduction to one device on CPUs
    "hierarchical": tf.distribute.HierarchicalCopyAllReduce,
    "one-device": tf.distribute.ReductionToOneDevice,
}
IMAGES_PER_DEVICE, CLASSES = 4, 10


def choose_devices(count: int) -> List[str]:
    """Take GPUs if there are enough, else logical CPUs."""
    if len(tf.config.list_physical_devices("GPU")) >= count:
        return [f"GPU:{n}" for n in range(count)]
    print("stand-in: logical CPUs without NCCL for GPUs with NCCL")
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
    return [f"CPU:{n}" for n in range(count)]


def train(strategy: tf.distribute.Strategy, steps: int) -> None:
    batch = IMAGES_PER_DEVICE * strategy.num_replicas_in_sync
    with strategy.scope():
        kernel = tf.Variable(tf.random.normal([3, 3, 3, 16], stddev=0.1))
        head = tf.Variable(tf.random.normal([16, CLASSES], stddev=0.1))

    def replica_gradients(images: tf.Tensor, labels: tf.Tensor) -> List[tf.Tensor]:
        with tf.GradientTape() as tape:
            features = tf.reduce_mean(tf.nn.relu(tf.nn.conv2d(images, kernel, 2, "SAME")), axis=[1, 2])
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, features @ head)
            loss = tf.reduce_sum(losses) / batch
        return tape.gradient(loss, [kernel, head])

    @tf.function
    def step(images: tf.Tensor, labels: tf.Tensor) -> None:
        # What an optimizer does, without Keras, whose optimizers changed over these releases.
        pairs = list(zip(strategy.run(replica_gradients, (images, labels)), [kernel, head]))
        sums = strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, pairs)
        for variable, total in zip([kernel, head], sums):
            strategy.extended.update(variable, lambda copy, change: copy.assign_sub(0.01 * change), (total,))

    examples = (tf.random.uniform([batch, 32, 32, 3]), tf.range(batch) % CLASSES)
    dataset = tf.data.Dataset.from_tensors(examples).repeat(steps).prefetch(2)
    for number, (images, labels) in enumerate(strategy.experimental_distribute_dataset(dataset), 1):
        step(images, labels)
        print("step", number, "weight norm", float(tf.norm(head)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=8)
    parser.add_argument("--all-reduce", choices=sorted(ALL_REDUCES), default="default")
    parser.add_argument("--steps", type=int, default=5)
    options = parser.parse_args()
    devices = choose_devices(options.devices)
    train(tf.distribute.MirroredStrategy(devices, ALL_REDUCES[options.all_reduce]()), options.steps)


if __name__ == "__main__":
    main()
