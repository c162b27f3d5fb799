"""MedMNIST v2 (Yang et al., 2023) at 28 pixels.

The checksums are those of `medmnist.INFO`. That package is no dependency, as it would bring torchvision.
"""

from dataclasses import dataclass
from pathlib import Path

from harness.data.downloads.sources import Download
from harness.data.images.npz import read_split
from harness.data.images.pool import Pool, pool_of
from harness.data.images.splits import SPLITS, Dataset, DatasetDefaults, Split

ORGANS = (
    "bladder; femur-left; femur-right; heart; kidney-left; kidney-right; liver; lung-left; lung-right; "
    "pancreas; spleen"
)
CLASS_NAMES = {
    "breastmnist": "malignant; normal, benign",
    "pneumoniamnist": "normal; pneumonia",
    **dict.fromkeys(("organamnist", "organsmnist", "organcmnist"), ORGANS),
    "octmnist": "choroidal neovascularization; diabetic macular edema; drusen; normal",
    "bloodmnist": "basophil; eosinophil; erythroblast; immature granulocytes; lymphocyte; monocyte; "
    "neutrophil; platelet",
    "dermamnist": "actinic keratoses and intraepithelial carcinoma; basal cell carcinoma; "
    "benign keratosis-like lesions; dermatofibroma; melanoma; melanocytic nevi; vascular lesions",
    "pathmnist": "adipose; background; debris; lymphocytes; mucus; smooth muscle; normal colon mucosa; "
    "cancer-associated stroma; colorectal adenocarcinoma epithelium",
    "retinamnist": "0; 1; 2; 3; 4",
    "tissuemnist": "Collecting Duct, Connecting Tubule; Distal Convoluted Tubule; "
    "Glomerular endothelial cells; Interstitial endothelial cells; Leukocytes; Podocytes; "
    "Proximal Tubule Segments; Thick Ascending Limb",
}


@dataclass(frozen=True)
class MedMnist:
    title: str
    subject: str
    md5: str
    defaults: DatasetDefaults

    @property
    def name(self) -> str:
        return self.title.lower()

    @property
    def classes(self) -> int:
        return len(self.class_names)

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(CLASS_NAMES[self.name].split("; "))

    @property
    def description(self) -> str:
        return f"{self.title}: {self.subject}"

    @property
    def file(self) -> Download:
        url = f"https://zenodo.org/records/10519652/files/{self.name}.npz?download=1"
        return Download(f"{self.name}.npz", url, f"md5:{self.md5}", on_request=self.name)

    def find(self) -> Path | None:
        return self.file.find()

    def pool(self) -> Pool:
        (train,) = self._read("train")
        return pool_of(train, f"the training images of {self.title}")

    def dataset(self) -> Dataset:
        train, val, test = self._read(*SPLITS)
        return Dataset(
            self.name, f"{self.title} (MedMNIST v2)", train, val, test, self.defaults, self.class_names
        )

    def _read(self, *splits: str) -> list[Split]:
        path = self.file.obtain()
        return [read_split(path, split, f"Delete it and run {self.file.fetch_command}.") for split in splits]


# The first five have the batch sizes of ZO-DARTS+. The Organ sets tell left from right, so are never flipped.
MEDMNIST = (
    MedMnist(
        "BreastMNIST", "breast ultrasound", "750601b1f35ba3300ea97c75c52ff8f6", DatasetDefaults(16, 64, True)
    ),
    MedMnist(
        "PneumoniaMNIST", "chest X-rays", "28209eda62fecd6e6a2d98b1501bb15f", DatasetDefaults(32, 16, True)
    ),
    MedMnist(
        "OrganAMNIST", "axial abdominal CT", "68e3f8846a6bd62f0c9bf841c0d9eacc", DatasetDefaults(256, 128)
    ),
    MedMnist(
        "OrganSMNIST", "sagittal abdominal CT", "9ab87b696fb54e2a387ebe992d6ed5f1", DatasetDefaults(256, 128)
    ),
    MedMnist("OCTMNIST", "retinal OCT", "c68d92d5b585d8d81f7112f81e2d0842", DatasetDefaults(512, 128, True)),
    MedMnist(
        "OrganCMNIST", "coronal abdominal CT", "b9ceb9546e10131b32923c5bbeaea2b1", DatasetDefaults(256, 128)
    ),
    MedMnist(
        "BloodMNIST", "blood cells", "7053d0359d879ad8a5505303e11de1dc", DatasetDefaults(128, 128, True)
    ),
    MedMnist("DermaMNIST", "skin lesions", "0744692d530f8e62ec473284d019b0c7", DatasetDefaults(64, 64, True)),
    MedMnist(
        "PathMNIST", "colon pathology", "a8b06965200029087d5bd730944a56c1", DatasetDefaults(512, 128, True)
    ),
    MedMnist(
        "RetinaMNIST", "fundus photographs", "bd4c0672f1bba3e3a89f0e4e876791e4", DatasetDefaults(16, 64, True)
    ),
    MedMnist(
        "TissueMNIST", "kidney cells", "ebe78ee8b05294063de985d821c1c34b", DatasetDefaults(512, 128, True)
    ),
)
UNSUPPORTED = {"chestmnist": "multi-label"} | {
    f"{name}mnist3d": "3D" for name in ("adrenal", "fracture", "nodule", "organ", "synapse", "vessel")
}
