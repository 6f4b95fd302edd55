"""What a teacher gains or costs a small net that has 5,000 images: validation error, one seed.

python benchmarks/teachers.py DATA --out DIR
"""

import argparse
from dataclasses import replace
from pathlib import Path

from measuring import print_table

from keras_softtree.data import load_dataset
from keras_softtree.training import Settings, train

STUDENT = Settings(backbone="conv", epochs=15, seed=1)
TEACHERS = {
    "Pretrained": Settings(backbone="hf://timm/resnet18.a1_in1k", image_size=64, seed=1),
    "Alike": STUDENT,
    "Weak": replace(STUDENT, backbone="none", head="mlp"),
}


def main(data, out):
    whole = load_dataset(data).for_training(5000, 1)
    data = replace(whole, train=whole.train.sample(5000), test=None)

    def error(run):
        return run.metrics["validation"]["error_percent"]

    rows = [{"Teacher": "None", "Its error": "", "Student": error(train(data, out / "a", STUDENT))}]
    for name, settings in TEACHERS.items():
        teacher = train(data, out / name, settings)
        student = train(data, out / f"{name}-student", replace(STUDENT, teacher=teacher.path))
        rows.append({"Teacher": name, "Its error": error(teacher), "Student": error(student)})
    print_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True, help="A new folder.")
    main(**vars(parser.parse_args()))
