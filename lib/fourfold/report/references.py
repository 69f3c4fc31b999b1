"""The sources that the methods paragraphs cite, as `{{ cite("cox") }}` in a template."""

REFERENCES = {
    "benjamini_hochberg": "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. J R Stat Soc B 1995;57:289-300.",
    "benjamini_yekutieli": "Benjamini Y, Yekutieli D. The control of the false discovery rate in "
    "multiple testing under dependency. Ann Stat 2001;29:1165-88.",
    "breslow": "Breslow N. Covariance analysis of censored survival data. Biometrics "
    "1974;30:89-99.",
    "cox": "Cox DR. Regression models and life-tables. J R Stat Soc B 1972;34:187-220.",
    "daniels": "Daniels HE. Saddlepoint approximations in statistics. Ann Math Stat "
    "1954;25:631-50.",
    "greenland": "Greenland S, Mansournia MA. Penalization, bias reduction, and default priors in "
    "logistic and related categorical and survival regressions. Stat Med 2015;34:3133-43.",
    "harrell": "Harrell FE. Regression Modeling Strategies. 2nd ed. Springer; 2015.",
    "hunter": "Hunter D. An upper bound for the probability of a union. J Appl Probab "
    "1976;13:597-603.",
    "kaplan_meier": "Kaplan EL, Meier P. Nonparametric estimation from incomplete observations. "
    "J Am Stat Assoc 1958;53:457-81.",
    "liang_zeger": "Liang KY, Zeger SL. Longitudinal data analysis using generalized linear "
    "models. Biometrika 1986;73:13-22.",
    "mantel_haenszel": "Mantel N, Haenszel W. Statistical aspects of the analysis of data from "
    "retrospective studies of disease. J Natl Cancer Inst 1959;22:719-48.",
    "newcombe": "Newcombe RG. Interval estimation for the difference between independent "
    "proportions: comparison of eleven methods. Stat Med 1998;17:873-90.",
    "pasquier": "Pasquier N, Bastide Y, Taouil R, Lakhal L. Discovering frequent closed itemsets "
    "for association rules. Proc ICDT 1999:398-416.",
    "webb": "Webb GI. Layered critical values: a powerful direct-adjustment approach to "
    "discovering significant patterns. Mach Learn 2008;71:307-23.",
    "westfall_young": "Westfall PH, Young SS. Resampling-Based Multiple Testing. Wiley; 1993.",
    "worsley": "Worsley KJ. An improved Bonferroni inequality and applications. Biometrika "
    "1982;69:297-302.",
}
